"""The judge: a small model for each tool that learns which semantic matches are safe to serve.

Whenever a near miss or an audit runs the tool, comparing the fresh result with a candidate's shows
whether the two calls asked the same. That outcome is a label. One call goes this way:

- `judges` finds the tool's judge (`tool`), which first reads other workers' labels (`sharing`).
- `choosing` scores the matches with a logistic regression (`features`, `model`). It then serves,
  audits or refuses the best, as far as the error budget allows (`budget`, `curves`).
- If the tool ran, `labelling` makes a label of the result, and `learner` trains on it.

A match is "vouched for" if it would be served with no judge, or if its wording has given the same
result before. Any other is served "on the judge's own word". See also docs/guides/judge.md.
"""
