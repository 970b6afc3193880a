"""What every asset shares. Nothing here imports Dagster, so that `status` and an idle `run` stay quick."""
