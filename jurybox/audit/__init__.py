"""What a tensor of scores says about its judges: their biases, and the panel that could replace them."""
