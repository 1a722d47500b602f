# The demo survey is synthetic, and its truth is the kaiser model. one_loop and external also work.
model: kaiser
