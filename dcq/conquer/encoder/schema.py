"""How an encoder's scorer is stored in a model file, and checked when read."""

from dcq.persistence.parts import Array, Schema, part

PARTS: Schema = {
    "encoder scorer": part("dcq.conquer.encoder.model:EncoderScorer", encoder=object, probe=tuple),
    "encoder": part(
        "dcq.conquer.encoder.encoder:Encoder",
        name=str,
        revision=object,
        checksum=str,
        prompt=str,
        packed=dict,
    ),
    "probe": part(
        "dcq.conquer.encoder.model:Probe",
        weights=Array.of("f4", "outputs", "dimensions"),
        intercepts=Array.of("f4", "outputs"),
    ),
}
