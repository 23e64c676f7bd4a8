# Four sites, which mostly ask one kind of question each, learn when retrieval will do and when a whole report must be read.
# The answering model and the teacher are scripted stand-ins.
# "hashed" needs no download. For real questions, leave the encoder out, and name a file of them in data.path.
rounds: 10
method: pre-route
model: { encoder: hashed, teacherErrors: 0.2 }
data: { generate: reports, partition: { name: column, column: site } }
evaluate: { every: 5 }
