"""How accurate the flow is: metrics, protocols and reports."""
