<?xml version="1.0"?>
<ruleset name="runtimes">
    <rule ref="rulesets/unusedcode.xml"/>
    <rule ref="rulesets/cleancode.xml/UndefinedVariable"/>
    <rule ref="rulesets/cleancode.xml/DuplicatedArrayKey"/>
</ruleset>
