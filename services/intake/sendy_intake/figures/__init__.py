"""Daily figures, and the automatic pause of an account whose mail bounces or draws complaints."""
