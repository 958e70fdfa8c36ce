"""The referral letter and the patient's slip."""
