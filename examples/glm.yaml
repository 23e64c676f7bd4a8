# Logistic regression across four hospitals, with odds ratios and intervals. The patients are synthetic.
method: glm
data:
  path: patients.csv
  label: relapsed
  ignore: [visits, months, died]
  partition: { name: column, column: hospital }
privacy: { secureAggregation: true }
