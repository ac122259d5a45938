# Lets an overlay's `images` entry reach MILLRACE_IMAGE too, so that it sets the
# image of the operator and of its pods at once.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
