"""The models of Zhang 2020, and the recurrent baselines that share their data."""
