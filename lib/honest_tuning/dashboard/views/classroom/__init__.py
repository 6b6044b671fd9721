"""The views of the teacher's page, the student's page and the projector page."""
