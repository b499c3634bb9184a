"""The leaderboard: stored results, their ranking, and the pages that are made from them."""
