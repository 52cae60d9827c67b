"""The one place where data frames become arrays, and arrays become frames again."""
