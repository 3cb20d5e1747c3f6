"""What a case, side, cost, round and verdict are. It imports nothing else of ours."""
