# The name of a result of one of your Cobaya theories: the whole vector, before the cuts. Leave it
# null in a subclass that defines model_vector.
model: null

# Each column's position and the segment that it belongs to, where the files do not give them.
x: null
segment: null

# The scale cuts: one number, one for each segment, or a mapping from segments' names to numbers.
xmin: null
xmax: null

# A matrix that takes the model's vector to the data's, before the cuts.
window: null
