# Marks the package that holds the rules.
