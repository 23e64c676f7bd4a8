# A Cox model across four hospitals, each with its own baseline hazard. The patients are synthetic.
method: cox
data:
  path: patients.csv
  time: months
  event: died
  ignore: [visits, relapsed]
  partition: { name: column, column: hospital }
privacy: { secureAggregation: true }
