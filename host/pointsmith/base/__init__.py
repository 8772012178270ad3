"""What every other package may use. It imports none of them."""
