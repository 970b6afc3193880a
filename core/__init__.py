"""What every folder shares: the error type, progress reports and ground geometry."""
