"""What a call is given and what it leaves behind: finding, restoring and comparing its arrays."""
