"""The `least-squares` network: Lucas-Kanade equations, weighted by a small U-Net. It learns quickest from scratch."""
