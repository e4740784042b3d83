"""What to try and what wins: cells, studies, selection and controls."""
