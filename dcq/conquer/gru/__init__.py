"""The recurrent scorer: small networks that read a text in order."""
