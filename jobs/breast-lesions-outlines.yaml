# The default segmenter on BrEaST-Lesions-USG (Pawlowska et al., Sci Data 11:148, 2024, CC BY 4.0).
#   gbray run jobs/breast-lesions-outlines.yaml data=FOLDER
# FOLDER holds the workbook and the folder of images, as they are published.
name: breast-outlines
task: segment
data:
  root: BrEaST-Lesions_USG-images_and_masks
  columns: {image: Image_filename, mask: Mask_tumor_filename, label: Classification, patient: CaseID, spacing: Pixel_size}
  spacing_unit: cm
