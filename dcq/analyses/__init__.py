"""What can be done with a model beyond predicting: audits, class prevalence and distilling."""
