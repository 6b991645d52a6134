"""The co-evolving model: its program, dynamics, priors and likelihood. It reads `models.cemmb_data`."""
