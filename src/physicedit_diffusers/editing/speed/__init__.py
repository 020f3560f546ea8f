"""What makes an edit faster or smaller, applied from outside the method."""
