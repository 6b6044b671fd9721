"""The Streamlit app. Imports run one way: views → ui → server."""
