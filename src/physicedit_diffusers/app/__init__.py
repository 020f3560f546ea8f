"""The Gradio interface, served locally or as a Space."""
