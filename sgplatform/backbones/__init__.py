"""From pictures to feature maps, and the devices and runtimes that compute them."""
