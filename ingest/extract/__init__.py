"""What readers call to turn parsed fields into conditions, measurements, series and statuses."""
