"""The Cobaya classes: thin layers over `analysis`, each beside its YAML."""
