"""A candidate against a baseline."""

import streamlit as st


def show() -> None:
    st.title("Compare", anchor=False)
