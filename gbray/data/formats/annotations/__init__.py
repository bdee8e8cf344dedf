"""What annotation tools export: COCO, YOLO, Pascal VOC, labelme and Label Studio."""
