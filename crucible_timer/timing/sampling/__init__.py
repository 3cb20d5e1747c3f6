"""How a round is taken, from one sample upwards, and how its conditions are graded."""
