# Histograms, quantiles and Kaplan-Meier curves of four hospitals' synthetic patients: covey stats examples/stats.yaml
method:
  name: stats
  histograms: { edges: { age: [40, 50, 60, 70, 80] } }
  quantiles: { columns: [age, albumin] }
  kaplanMeier: { by: stage, times: [6, 12, 18, 24, 30, 36, 42, 48] }
data:
  path: patients.csv
  time: months
  event: died
  partition: { name: column, column: hospital }
privacy: { secureAggregation: true }
