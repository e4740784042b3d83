"""Users' own data. What is certain is read; otherwise reading stops, with the key to set."""
