"""Networks and optimisers whose every tensor leads with the member axis."""
