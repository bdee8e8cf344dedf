# Tables 2 to 5 of "A Multiple-instance Learning Approach for the Assessment of Gallbladder Vascularity from
# Laparoscopic Images", with two more beside its methods. report.html has them by image and by patient.
#   gbray run jobs/vascularity-tables.yaml data=PATH
name: vascularity-tables
task: mil
positive: high
patient_rule: majority
split: {folds: 5}
# The paper lets all features count alike, which is params.groups=equal.
params: {features: paper, groups: weighted, patch_size: 64, overlap: 0.5, variance: 0.95, bag: image, inner_folds: 3}
arms:
  apr: {method: apr}
  citation-knn: {method: citation-knn}
  dd: {method: dd}
  em-dd: {method: em-dd}
  mi-graph: {method: mi-graph}
  mi-svm-instance-linear: {method: mi-svm-instance, kernel: linear}
  mi-svm-instance-rbf: {method: mi-svm-instance, kernel: rbf}
  mi-svm-bag-linear: {method: mi-svm-bag, kernel: linear}
  mi-svm-bag-rbf: {method: mi-svm-bag, kernel: rbf}
  mi-vbgmm-linear: {method: mi-vbgmm, kernel: linear}
  mi-vbgmm-rbf: {method: mi-vbgmm, kernel: rbf}
  sil-svm: {method: sil-svm, kernel: linear}
  sil-knn: {method: sil-knn}
  sil-naive-bayes: {method: sil-naive-bayes}
  sil-random-forest: {method: sil-random-forest}
  sil-adaboost: {method: sil-adaboost}
  sil-cnn: {method: sil-cnn}
  attention: {method: attention}
  mean-logistic: {method: mean-logistic, grid: {C: [0.001, 0.01]}}
