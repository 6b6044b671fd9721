"""A baseline Streamlit app: it imports scikit-learn, and has one slider and one small chart."""

import sklearn.tree  # noqa: F401
import streamlit as st

CHART_SPEC = {"mark": "point", "encoding": {"x": {"field": "x", "type": "quantitative"}}}

st.title("Baseline")
st.vega_lite_chart({"x": [0.0, float(st.slider("Position", 1, 9, 5)), 10.0]}, CHART_SPEC)
