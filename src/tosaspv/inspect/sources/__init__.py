"""A model file as its own framework runs it. Each framework is imported only when it is needed."""
