load_from:
  - python_module: earthtally.dagster_project.definitions
