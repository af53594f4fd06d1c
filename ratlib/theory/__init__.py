"""The paper's theory, computed: distances, complexities, constants and bounds."""
