"""Reading users' containers, and the errors about them."""
