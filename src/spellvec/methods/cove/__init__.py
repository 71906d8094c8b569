"""CoVe (McCann, Bradbury, Xiong and Socher 2017): the encoder of a translator."""
