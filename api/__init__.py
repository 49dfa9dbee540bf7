"""One function for each question, which returns an `Answer`.

Pages, commands, reports and notebooks all ask here, so they cannot disagree. Charts are imported only when an answer
draws one, because Altair is slow to import.
"""
