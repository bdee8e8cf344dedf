# The gallstone paper's CNN with and without synthetic images, beside a pretrained network, sized for two cores.
# The data is the infant gallbladder set of Zhou et al., Nat Commun 12:1259 (2021).
#   gbray run jobs/gallbladder-ultrasound.yaml data=PATH
name: gallbladder-ultrasound
task: classify
positive: atresia
params: {image_size: 96, epochs: 20}
arms:
  pretrained: {model: convnext_atto}
  paper-cnn: {model: paper-cnn}
  paper-cnn-synthetic: {model: paper-cnn, synthetic: 0.587, gan: {epochs: 20}}
