apiVersion: v2
name: weft
description: A flight recorder for the JVMs and other processes of every node
version: 0.1.0
appVersion: 0.1.0
# The first release with the field appArmorProfile. The suffix admits versions such as 1.31.2-eks-1234.
kubeVersion: ">=1.30.0-0"
