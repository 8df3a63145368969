"""What every page rests on: requests, forms, sign-ins and templates."""
