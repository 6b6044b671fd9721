"""Scheduler, workers, upload storage and the access to Streamlit's internals."""
