"""The integer form of each float operator, and the graph that is made of them."""
