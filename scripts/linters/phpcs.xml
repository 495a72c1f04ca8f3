<?xml version="1.0"?>
<ruleset name="runtimes">
    <rule ref="PSR12"/>
    <rule ref="Generic.PHP.Syntax"/>
</ruleset>
