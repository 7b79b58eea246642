"""From a command line or a Python call to jobs: the only place that Hydra runs."""
